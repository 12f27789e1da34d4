package config

// FeatureReplace makes the instrumentation substitute sources and options. It excludes every other feature.
const FeatureReplace = "replace"

// EnvReplacementRules is set by cltap run --replace, to the path of the file with its rules.
const EnvReplacementRules = "CLTAP_REPLACEMENT_RULES"
