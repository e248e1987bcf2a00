strain_test(metrics SOURCES rouge_test.cpp translation_scores_test.cpp LIBRARIES strain_metrics)
