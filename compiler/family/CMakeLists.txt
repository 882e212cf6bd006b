gpufuse_stage(family gpufusec_step)
