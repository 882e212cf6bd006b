gpufuse_stage(fuse gpufusec_ir)
