# Finds LibTorch under LibTorch_ROOT, or else in the `torch` package of STRAIN_PYTHON. PyTorch's own
# TorchConfig.cmake is not used: in a CUDA wheel it aborts when no toolkit is installed.
#
#   LibTorch::cpu                headers, libtorch_cpu and libc10
#   LibTorch_torch_cuda_LIBRARY  set for a CUDA build; the trainer loads it only when it has a GPU
#   LibTorch_FOLDER              the folder that holds its lib/ and include/
#   LibTorch_WHEELS_DIR          where a wheel's NVIDIA dependencies are, if it is a wheel
find_program(STRAIN_PYTHON python3 DOC "A Python with torch; the tests also need transformers and deepspeed")
if(NOT LibTorch_ROOT AND STRAIN_PYTHON)
  execute_process(
    COMMAND ${STRAIN_PYTHON} -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE _torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

find_path(LibTorch_INCLUDE_DIR ATen/core/Tensor.h HINTS ${_torch_package}/include)
foreach(_name torch_cpu c10 torch_cuda)
  find_library(LibTorch_${_name}_LIBRARY ${_name} HINTS ${_torch_package}/lib)
endforeach()

if(LibTorch_INCLUDE_DIR)
  file(STRINGS ${LibTorch_INCLUDE_DIR}/torch/headeronly/version.h _lines REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" _numbers "${_lines}")
  list(JOIN _numbers . LibTorch_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_torch_cpu_LIBRARY LibTorch_c10_LIBRARY LibTorch_INCLUDE_DIR
  VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE "Set LibTorch_ROOT or STRAIN_PYTHON, or build the plugin alone with -DSTRAIN_TRAINER=OFF.")

if(LibTorch_FOUND AND NOT TARGET LibTorch::cpu)
  # The wheel's include folder also holds its own fmt and protobuf, which would hide the system's.
  set(_headers ${PROJECT_BINARY_DIR}/libtorch)
  file(MAKE_DIRECTORY ${_headers})
  foreach(_folder ATen c10 caffe2 torch)
    file(CREATE_LINK ${LibTorch_INCLUDE_DIR}/${_folder} ${_headers}/${_folder} SYMBOLIC)
  endforeach()

  add_library(LibTorch::cpu INTERFACE IMPORTED)
  target_include_directories(LibTorch::cpu INTERFACE ${_headers})
  target_compile_definitions(LibTorch::cpu INTERFACE AT_PER_OPERATOR_HEADERS)
  target_link_libraries(LibTorch::cpu INTERFACE ${LibTorch_torch_cpu_LIBRARY} ${LibTorch_c10_LIBRARY})
  # The wheel's libraries find their dependencies through their own RPATH, which the linker need not follow.
  target_link_options(LibTorch::cpu INTERFACE LINKER:--allow-shlib-undefined)

  get_filename_component(LibTorch_FOLDER ${LibTorch_INCLUDE_DIR}/.. ABSOLUTE)
  get_filename_component(LibTorch_WHEELS_DIR ${LibTorch_FOLDER}/../nvidia ABSOLUTE)
endif()
