add_executable(reel-example-resnet resnet.cpp)
target_link_libraries(reel-example-resnet PRIVATE reel::data reel::speech)  # the second for the hub
reel_set_up(reel-example-resnet)
