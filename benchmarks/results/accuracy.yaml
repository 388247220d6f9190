- commands: [python -m benchmarks.accuracy --sets trec6 ag_news dbpedia14, python -m benchmarks.accuracy --sets imdb --time-budget 20m, python -m benchmarks.accuracy --sets trec6 --time-budget 3m --seeds 0]
  tables:
  - header: [Set, Budget, textblend, fastText, TF-IDF + SVM, NB n-grams, model2vec, Teacher†, Student alone†, Blended†, int8 cost†]
    rows:
    - [trec6, 10m, '94.5 (94.2, 94.4, 94.8)', '89.0', '90.6', '89.2', '84.0', '94.3', '87.4', '91.2', -0.06 (99.9% same)]
    - [trec6, 3m, '93.4', '89.0', '90.6', '89.2', '84.0', '92.8', '87.2', '89.7', 0.18 (99.6% same)]
    - [ag_news, 30m, '92.2', '90.1', '91.1', '91.1', '90.4', '93.2', '90.7', '91.8', 0.05 (99.9% same)]
    - [dbpedia14, 30m, '97.8', '96.6', '97.7', '97.1', '96.8', '99.1', '98.4', '98.8', 0.00 (100.0% same)]
    - [imdb, 20m, '92.0', '89.7', '90.8', '91.7', '86.9', '92.5', '92.0', '92.4', -0.20 (99.6% same)]
    caption: Test accuracy in %; with several seeds, the mean and then each seed. † On the validation rows. The int8 cost is in points, with the share of labels that quantising leaves the same.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an earlier version of textblend. In particular, the figures predate the privacy floor, which keeps
    rare words out of a model, and the validation split that keeps near copies together.
  findings: |
    A row with one figure has seed 0. On this machine the `trec6` teacher labels about half of the
    transfer set in 10m. `imdb` also gets 50,000 unlabelled reviews, which no peer can use. The `trec6`
    test split has 500 questions, so one question is 0.2 points.
- commands: [python -m benchmarks.accuracy --only textblend --time-budget 4m --seeds 0]
  tables:
  - header: [Set, Budget, textblend, fastText, TF-IDF + SVM, NB n-grams, model2vec, Teacher†, Student alone†, Blended†, int8 cost†]
    rows:
    - [trec6, 4m, '93.4', '90.4', –, –, '85.6', '94.1', '85.2', '88.1', 0.19 (99.8% same)]
    - [ag_news, 4m, '91.8', '89.9', –, –, '90.5', '92.4', '91.7', '91.8', 0.00 (100.0% same)]
    - [dbpedia14, 4m, '97.7', –, –, –, –, '97.8', '97.7', '98.3', 0.17 (99.9% same)]
    - [imdb, 4m, '91.8', '89.7', –, –, '87.9', –, '91.7', '92.0', 0.20 (99.8% same)]
    caption: Test accuracy in %; with several seeds, the mean and then each seed. † On the validation rows. The int8 cost is in points, with the share of labels that quantising leaves the same.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  findings: |
    These rows are of the present version, on a slower processor. The fastText and model2vec models are those that
    `speed` trains and times. The other peers were not run again.
