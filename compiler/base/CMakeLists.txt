gpufuse_stage(base libxxhash.a m)
