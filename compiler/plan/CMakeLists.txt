gpufuse_stage(plan gpufusec_ir)
