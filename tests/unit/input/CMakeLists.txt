strain_test(input SOURCES data_test.cpp io_test.cpp LIBRARIES strain_data strain_hub strain_io strain_text)
