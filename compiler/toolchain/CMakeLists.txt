gpufuse_stage(toolchain gpufusec_codegen)
target_compile_definitions(gpufusec_toolchain PRIVATE _GNU_SOURCE) # processor affinity, nameless files, memmem
