gpufuse_stage(step gpufusec_memory)
