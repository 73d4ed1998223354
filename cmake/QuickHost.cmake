# Read by XGBoost's own build under _SAPWOOD_QUICK_HOST: few translation units, barely optimised. It
# builds several times sooner, and is for tests alone.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 34)
set(CMAKE_CXX_FLAGS_RELEASE "-Og -w -DNDEBUG")
# Beside others, this file's `cuda_impl` would name another namespace.
cmake_language(DEFER CALL set_source_files_properties src/data/batch_utils.cc DIRECTORY src
               PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
