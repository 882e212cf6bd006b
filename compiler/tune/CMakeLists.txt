gpufuse_stage(tune gpufusec_target)
