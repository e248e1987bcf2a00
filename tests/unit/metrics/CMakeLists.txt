strain_test(metrics SOURCES rouge_test.cpp LIBRARIES strain_metrics)
