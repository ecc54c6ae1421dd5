#pragma once

#include "models/model.hpp"

namespace troupe {

/// Reads the model that `--draft` names, after a download if it needs one.
std::shared_ptr<const Model> load_draft(const std::string& name, const ModelSpec& target);

/// What a step of the draft costs beside one of the target.
double draft_cost(const ModelSpec& draft, const ModelSpec& target);

}  // namespace troupe
