if(STRAIN_PYTHON)
  add_test(NAME "lint: the checks of layers and documents find each kind of fault"
    COMMAND ${STRAIN_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/faults.py)
endif()
