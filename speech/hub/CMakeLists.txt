# Nothing links this library: it is loaded for the first model that is not a folder.
reel_sources(sources .)
add_library(reel_hub SHARED ${sources})
target_link_libraries(reel_hub PRIVATE reel::reel PkgConfig::reel_web nlohmann_json::nlohmann_json)
reel_set_up_plugin(reel_hub)
add_dependencies(reel_speech reel_hub)
