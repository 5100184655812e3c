boxwright_layer(evaluate DEPENDS recipe LIBRARIES nlohmann_json::nlohmann_json pugixml::pugixml)
