strain_test(text SOURCES tokenizer_test.cpp LIBRARIES strain_hub strain_io strain_text)
