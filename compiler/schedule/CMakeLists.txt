gpufuse_stage(schedule gpufusec_step)
