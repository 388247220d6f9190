- commands: [python -m benchmarks.confidence]
  tables:
  - header: [Set, Budget, Accuracy, ECE, Chance, Empty text, 'Nonsense, median', 'Nonsense, maximum']
    rows:
    - [ag_news, 5m, '92.1', '0.017', '25.0', '25.5', '32.0', '68.8']
    - [dbpedia14, 5m, '97.8', '0.005', '7.1', '7.6', '13.0', '47.4']
    - [imdb, 5m, '91.6', '0.012', '50.0', '52.6', '54.3', '82.5']
    - [wiki_toxic, 5m, '96.4', '0.007', '50.0', '66.5', '70.6', '87.6']
    caption: The default student, on each test split. The expected calibration error (ECE) has 15 bins. The last four columns are confidence in %, the last two over 11 texts such as `asdfghjkl`, `... --- ...` and `0 0 0 0`.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Asked for 95, Asked for 98, Asked for 99]
    rows:
    - [ag_news, 96.6 on 82.4, 98.9 on 43.6, –]
    - [dbpedia14, 97.8 on 100.0, 98.7 on 97.6, 99.4 on 93.9]
    - [imdb, 96.3 on 83.9, 98.9 on 55.0, 99.4 on 40.7]
    - [wiki_toxic, 97.1 on 98.2, 99.0 on 86.8, –]
    caption: 'Test precision and coverage under `--min-precision`, in %. –: no threshold could be shown to reach it on validation.'
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Whole text, Without the top 3 phrases, Without 3 at random]
    rows:
    - [ag_news, '91.6', '68.3', '89.4']
    - [dbpedia14, '98.0', '65.5', '95.4']
    - [imdb, '90.7', '70.5', '89.7']
    - [wiki_toxic, '96.2', '84.5', '92.6']
    caption: The predicted label's mean probability in %, over 1,000 test texts. Where possible, a random phrase has as many words as the top one that it replaces.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Nonsense is not always near chance, since digits and punctuation are real evidence in some data. On
    `wiki_toxic`, nine comments in ten have the same label.
