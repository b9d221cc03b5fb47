"""The names that an --example may use beside its module's own."""

MAKERS = {"f8": "float8_e4m3fn", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
MAKERS |= {"i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "u8": "uint8", "b8": "bool"}
GIVEN_NAMES = ("torch", "device", *MAKERS)
