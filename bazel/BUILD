config_setting(
    name = "merge_sources",
    define_values = {"merge_sources": "true"},
    visibility = ["//visibility:public"],
)
