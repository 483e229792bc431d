add_executable(reel-example-finetune finetune.cpp)
target_link_libraries(reel-example-finetune PRIVATE reel::speech CLI11::CLI11 nlohmann_json::nlohmann_json)
reel_set_up(reel-example-finetune)
