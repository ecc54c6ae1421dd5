# Lets Python, which has an independent validator, drive constraints. bench/masks.py uses it too.
add_executable(schema_driver driver.cpp ../support/walks.cpp ../support/tokenizers.cpp
               ../support/temp_folder.cpp)
target_link_libraries(schema_driver PRIVATE troupe_engine)

add_test(NAME grammar COMMAND ${PROJECT_SOURCE_DIR}/tests/python -m pytest grammar
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(grammar PROPERTIES ENVIRONMENT TROUPE_BINARY=${PROJECT_BINARY_DIR}/troupe)
