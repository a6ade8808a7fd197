config_setting(
    name = "sanitizer",
    define_values = {"sanitizer": "true"},
    visibility = ["//visibility:public"],
)
