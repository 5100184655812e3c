// Recipes, labels, SSD configurations, COCO's files, and the results that --resume reads.

#include "core/text.h"
#include "cli/journal.h"
#include "evaluate/dataset.h"
#include "formats/hints.h"
#include "harness.h"
#include "recipe/recipe.h"
#include "recipe/ssd_xml.h"
#include "video/recognize.h"

void boxwright::fuzz::try_input(std::string_view input) {
  const auto [text, second] = split_pair(input);
  const std::filesystem::path file = save("text", text);
  attempt([&] { split_labels(text); });
  attempt([&] { parse_recipe(decode_text(text), "recipe"); });
  attempt([&] { find_model(read_ssd_xml(file, {})); });
  attempt([&] { coco::read_results(save("results", second), coco::read_dataset(file)); });
  is_video(file);
  cli::Journal(file, /*resume=*/true).claim("a.mp4");
}
