#include "recipe/find.h"

#include <system_error>

#include "core/error.h"
#include "core/text.h"
#include "recipe/builtin.h"
#include "recipe/ssd_xml.h"
#include "recipe/suggest.h"

namespace boxwright {
namespace {

/// Any other trouble with the path is left for reading to report.
bool is_absent(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored).type() == std::filesystem::file_type::not_found;
}

Recipe read_recipe_file(const std::filesystem::path& path) {
  return parse_recipe(read_text(path, limits::kTextFileBytes), path);
}

}  // namespace

std::filesystem::path recipe_path_of(const std::filesystem::path& model) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(model, ignored)) {
    return std::filesystem::path(model).replace_extension(".toml");
  }
  std::filesystem::path beside = (model / "").parent_path() += ".toml";
  return is_absent(beside) ? model / "recipe.toml" : beside;
}

Recipe load_recipe(const std::string& name_or_path) {
  if (const auto text = builtin_recipe_text(name_or_path)) {
    return parse_recipe(*text, fmt::format("recipe \"{}\"", name_or_path));
  }
  if (names_ssd_xml(name_or_path)) {
    fail(
        ErrorKind::unsupported,
        "{}: an SSD's XML file serves detect, Detector and FixedPointSsd; here, give a TOML recipe",
        name_or_path);
  }
  if (is_absent(name_or_path)) {
    fail(ErrorKind::not_found, "recipe \"{}\" is neither a file nor built in; {}", name_or_path,
         suggest(name_or_path, builtin_recipe_names()));
  }
  return read_recipe_file(name_or_path);
}

std::optional<Recipe> recipe_of_model(const std::filesystem::path& model,
                                      const std::map<std::string, std::string>& metadata) {
  if (const auto stored = metadata.find(kRecipeKey); stored != metadata.end()) {
    const std::string source = fmt::format("the recipe in {}", model.native());
    limits::kTextFileBytes.check(stored->second.size(), source);
    return parse_recipe(stored->second, source);
  }
  if (model.empty() || is_absent(recipe_path_of(model))) return std::nullopt;
  return read_recipe_file(recipe_path_of(model));
}

}  // namespace boxwright
