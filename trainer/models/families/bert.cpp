#include "trainer/models/families/bert.h"

namespace strain {

Model make_bert(Fields& fields) {
  const bert::Config c =
      bert::read_config(fields, {"bert", "cls.predictions", ".transform.dense", ".transform.LayerNorm"},
                        /*vocabulary=*/30522, /*padding=*/0);
  Model model = bert::build(c);
  model.unused_tensors.insert({"cls.seq_relationship.weight", "cls.seq_relationship.bias"});
  if (!c.tied) model.unused_tensors.insert("cls.predictions.bias");
  model.add_classifier = [c](Model& changed, const Fields&, Classifier& classifier) {
    bert::add_classifier(changed, c, {"bert.pooler.dense", "classifier"}, classifier);
  };
  return model;
}

}  // namespace strain
