- commands: [python -m benchmarks.papers.blending --sets trec6 --time-budget 90s]
  tables:
  - header: [Model, 'trec6, 1.5m, small', Paper]
    rows:
    - [fastText (the library), '89.2', '88.2']
    - [fasttext, '88.2 (88.6, 87.8, 88.2)', '88.2']
    - [lstm, '91.0 (91.8, 90.6, 90.6)', '90.2']
    - [bilstm, '91.5 (92.4, 89.0, 93.0)', '93.0']
    - [awd-lstm †, '91.7 (92.6, 90.0, 92.6)', –]
    - [kim-cnn (a-CNN), '90.5 (91.2, 89.2, 91.2)', '92.0']
    - [vdcnn (b-CNN) †, '80.8 (82.4, 81.0, 79.0)', '93.0']
    - [char-cnn (c-CNN), '78.6 (79.6, 77.2, 79.0)', '93.2']
    - [dense-cnn †, '87.5 (87.2, 88.8, 86.4)', –]
    - [deep-cnn, '89.7 (89.4, 88.8, 90.8)', –]
    - ['Ensemble, lstm', '91.5 (92.0, 90.4, 92.0)', '93.15']
    - ['Ensemble, awd-lstm †', '91.7 (93.0, 91.4, 90.6)', –]
    - ['Blended, lstm', '91.3 (92.0, 91.2, 90.6)', '91.08']
    - ['Blended, awd-lstm †', '90.9 (92.2, 89.8, 90.8)', –]
    caption: 'Test accuracy in %: the mean, and then seeds 0, 1 and 2. The heading gives the budget of each model. The fastText library is tuned, and has no budget. † Measured on one core of an AMD EPYC.'
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. The command also prints the rows with
    ULMFiT, unless `--models` leaves it out. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    At its published size, with vectors of 300 numbers in place of 128, `kim-cnn` scores **92.6** (93.4,
    91.6, 92.8). For that figure, add `--preset published --models kim-cnn` to the command.
- commands: [python -m benchmarks.papers.blending --sets ag_news dbpedia14 imdb --time-budget 45s]
  tables:
  - header: [Model, 'ag_news, 45s, small', Paper, 'dbpedia14, 45s, small', Paper, 'imdb, 45s, small', Paper]
    rows:
    - [fasttext, '89.9', '92.6', '96.8', '98.5', '89.8', '85.22']
    - [lstm, '88.7', '82.77', '94.4', –, '70.2', '82.77']
    - [bilstm, '87.0', '93.0', '93.3', '99.12', '68.9', '84.11']
    - [awd-lstm ‡, '86.9', –, '92.6', –, '66.5', –]
    - [kim-cnn (a-CNN), '90.4', '91.6', '96.5', '98.6', '75.5', '88.22']
    - [kim-cnn (a-CNN) ‡, '90.8', '91.6', '96.9', '98.6', '80.4', '88.22']
    - [vdcnn (b-CNN) ‡, '72.5', '91.3', '79.1', '98.4', '65.3', –]
    - [char-cnn (c-CNN), '29.9', '87.2', '14.1', '98.3', '51.0', –]
    - [dense-cnn ‡, '89.8', –, '96.2', –, '80.8', –]
    - [deep-cnn, '90.4', –, '97.1', –, '82.0', –]
    - ['Ensemble, lstm', '90.2', '92.0', '96.6', '99.0', '75.2', '88.63']
    - ['Ensemble, awd-lstm ‡', '90.6', –, '96.7', –, '80.4', –]
    - ['Blended, lstm', '89.9', '92.3', '96.2', '99.14', '62.7', '87.23']
    - ['Blended, awd-lstm ‡', '89.8', –, '95.7', –, '76.2', –]
    caption: Test accuracy in %, seed 0. The fastText library's figures are under [Accuracy](#accuracy). ‡ On the quicker Xeon with AMX; `kim-cnn` ran on both, for comparison.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Model, Time ÷ a-CNN, Paper, µs per text, 'File, MB']
    rows:
    - [fasttext, '0.071', '1.1', '382', '21.7']
    - [lstm, '0.49', '5.55', '2,610', '16.1']
    - [bilstm, '1.06', '5.64', '5,652', '16.7']
    - [awd-lstm, '1.45', –, '7,785', '17.3']
    - [kim-cnn (a-CNN), '1.00', '1.0', '5,357', '4.4']
    - [vdcnn (b-CNN), '1.09', '4.3', '5,857', '1.8']
    - [char-cnn (c-CNN), '0.72', –, '3,852', '2.9']
    - [dense-cnn, '0.20', –, '1,050', '16.1']
    - [deep-cnn, '0.51', –, '2,727', '16.0']
    - ['Ensemble, lstm', '1.56', '6.2', '8,353', '20.5']
    - ['Ensemble, awd-lstm', '2.24', –, '11,981', '21.7']
    - ['Blended, lstm', '0.93', '1.0', '4,956', '4.4']
    - ['Blended, awd-lstm', '0.99', –, '5,308', '4.4']
    - [kim-cnn (tables), '0.016', –, '85.2', '4.4']
    - ['Blended, lstm (tables)', '0.015', –, '79.0', '4.4']
    - ['Blended, awd-lstm (tables)', '0.016', –, '83.5', '4.4']
    caption: 32 imdb test texts, from raw text, small preset. PyTorch in float32 on one thread, except for the rows marked (tables), which use the table runtime.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. **The first table shows what 45 seconds
    buy, not what the architectures can reach.** Apart from `fasttext`, no model finishes three passes
    over a set. On `imdb` the LSTMs and `kim-cnn` get under 170 steps of 64 rows, and `char-cnn` is
    still at chance. The command's own budget, 5m a model, has not been run. Our `ag_news` and
    `dbpedia14` are also [samples](README.md#data) of the paper's. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    The paper's 15.5-fold lead of the CNN over its AWD-LSTM does not appear at these sizes: the small
    LSTMs are narrow and read at most 512 tokens, while `kim-cnn` reads everything. The table runtime is
    what makes it fast, about 60 times as fast as under PyTorch.
- commands: [python -m benchmarks.papers.blending --only training --models ulmfit --pretraining 13m --sets trec6 --time-budget 90s, python -m benchmarks.papers.blending --only training --models ulmfit --sets ag_news dbpedia14 imdb --time-budget 2m]
  tables:
  - header: [Model, trec6, Paper, ag_news, Paper, dbpedia14, Paper, imdb, Paper]
    rows:
    - [ulmfit, '91.5', '96.4', '85.9', '95.0', '93.3', '99.2', '72.9', '95.4']
    - [kim-cnn (a-CNN), '90.0', '92.0', '90.8', '91.6', '97.4', '98.6', '85.9', '88.22']
    - [Ensemble, '91.7', '96.7', '90.8', '95.0', '97.7', '99.23', '86.2', '95.4']
    - [Blended, '90.4', '92.34', '90.6', '92.5', '97.1', '99.1', '82.4', '93.2']
    caption: The paper's headline rows. Test accuracy in %, seed 0; for `trec6` the mean of three seeds, which differ by up to 2.6 points.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    **These are far below the paper's, for a far smaller effort.** Our [language
    model](#ulmfit-pretraining) has two narrow layers and 12 minutes of pretraining, and both stages of
    fine-tuning share the budget above. That is enough to pass the CNN only on `trec6`. Elsewhere the
    teacher is worse than its student, so blending costs accuracy, and the ensemble gains little.
