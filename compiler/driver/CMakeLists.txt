gpufuse_stage(driver gpufusec_ops gpufusec_tune gpufuse_toolkit)
target_compile_definitions(gpufusec_driver PRIVATE GPUFUSE_VERSION="${PROJECT_VERSION}")
