find_package(ZLIB REQUIRED)
strain_test(chat
  SOURCES chat_test.cpp conversation_test.cpp fields_test.cpp fixtures.cpp formats_test.cpp templates_test.cpp
  LIBRARIES strain_tasks strain_remote strain_io ZLIB::ZLIB)
strain_test(prompts SOURCES prompts_test.cpp NEEDS strain)
