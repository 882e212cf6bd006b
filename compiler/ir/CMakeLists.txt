gpufuse_stage(ir gpufusec_base)
