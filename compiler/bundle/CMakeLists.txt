gpufuse_stage(bundle gpufusec_base gpufuse_loader_static Deps::zstd_static)
