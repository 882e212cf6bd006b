gpufuse_stage(ops gpufusec_ir gpufusec_onnx)
