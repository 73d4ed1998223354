set(explain_kernels explain/layout.cu explain/walk.cu)
set(explain_host_code explain/compile_tree.cc explain/explain.cc explain/program.cc
    explain/quadrature.cc)
