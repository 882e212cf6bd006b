gpufuse_stage(base Deps::xxhash_static m)
