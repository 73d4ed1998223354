# sapwood.TreeExplainer's way to the engine. It has nothing of XGBoost's, so it works beside any.
add_library(sapwood_explainer MODULE api.cc)
target_include_directories(sapwood_explainer PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sapwood_explainer PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
sapwood_library(sapwood_explainer)
