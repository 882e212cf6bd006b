gpufuse_stage(machine gpufusec_base)
