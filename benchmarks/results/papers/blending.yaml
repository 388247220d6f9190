- commands: [python -m benchmarks.papers.blending --sets trec6 --pretraining 25m --time-budget 20m]
  tables:
  - header: [Model, 'trec6, 20m, small', Paper]
    rows:
    - [fastText (the library), '90.4', '88.2']
    - [fasttext, '86.7 (85.6, 87.6, 87.0)', '88.2']
    - [lstm, '91.0 (91.6, 90.8, 90.6)', '90.2']
    - [bilstm, '91.9 (93.0, 91.8, 90.8)', '93.0']
    - [awd-lstm, '90.9 (90.2, 90.8, 91.6)', –]
    - [kim-cnn (a-CNN), '90.3 (91.0, 89.4, 90.6)', '92.0']
    - [vdcnn (b-CNN), '82.9 (82.4, 83.8, 82.4)', '93.0']
    - [char-cnn (c-CNN), '80.5 (80.8, 79.8, 81.0)', '93.2']
    - [dense-cnn, '86.1 (87.2, 85.8, 85.2)', –]
    - [deep-cnn, '88.8 (88.8, 88.4, 89.2)', –]
    - [ulmfit, '94.9 (96.6, 93.2, 94.8)', '96.4']
    - ['Ensemble, lstm', '91.7 (91.4, 91.2, 92.6)', '93.15']
    - ['Ensemble, awd-lstm', '91.7 (91.8, 91.4, 92.0)', –]
    - ['Ensemble, ulmfit', '94.0 (94.2, 93.6, 94.2)', '96.7']
    - ['Blended, lstm', '90.5 (91.4, 89.8, 90.4)', '91.08']
    - ['Blended, awd-lstm', '91.3 (92.8, 90.0, 91.0)', –]
    - ['Blended, ulmfit', '90.8 (91.8, 90.4, 90.2)', '92.34']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget. ULMFiT starts from an awd-lstm, 9.2M parameters, 25 minutes and 9.6 epochs on wikitext2.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    The fastText library's figure comes from the [accuracy benchmark](#accuracy)'s run.
  findings: |
    ULMFiT ends by itself within six minutes, and every other model within two. The character CNNs have no word vectors to
    start from, and fall far short of the paper on 5,000 questions. Our `fasttext` keeps only the words and bigrams that pass
    the [privacy floor](../docs/shipping.md#what-a-model-reveals), and the library keeps them all.

    Our language model has layers of 400 and 256 units. The published one has three of up to 1,150, and was trained on
    WikiText-103, which is fifty times as long.
- commands: [python -m benchmarks.papers.blending --sets ag_news --models char-cnn --time-budget 20m]
  tables:
  - header: [Model, 'ag_news, 20m, small', Paper]
    rows:
    - [fastText (the library), '89.9', '92.6']
    - [char-cnn (c-CNN), '81.9', '87.2']
    - [kim-cnn (a-CNN), '91.2', '91.6']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    Each model ends by itself. Our `ag_news` is a [sample](README.md#data) of the paper's.
- commands: [python -m benchmarks.papers.blending --sets ag_news --models vdcnn --time-budget 30m]
  tables:
  - header: [Model, 'ag_news, 30m, small', Paper]
    rows:
    - [vdcnn (b-CNN), '85.7', '91.3']
    - [kim-cnn (a-CNN), '91.0', '91.6']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    `vdcnn` took 26 minutes.
- commands: [python -m benchmarks.papers.blending --sets ag_news --models ulmfit --pretraining 45m --time-budget 45m]
  tables:
  - header: [Model, 'ag_news, 45m, small', Paper]
    rows:
    - [fastText (the library), '89.9', '92.6']
    - [ulmfit, '92.5', '95.0']
    - [kim-cnn (a-CNN), '91.0', '91.6']
    - ['Ensemble, ulmfit', '92.5', '95.0']
    - ['Blended, ulmfit', '90.8', '92.5']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget. ULMFiT starts from an awd-lstm, 9.2M parameters, 49 minutes and 7.1 epochs on wikitext2.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    ULMFiT took 35 minutes.
- commands: [python -m benchmarks.papers.blending --sets imdb --models lstm bilstm --time-budget 15m]
  tables:
  - header: [Model, 'imdb, 15m, small', Paper]
    rows:
    - [fastText (the library), '89.7', '85.22']
    - [lstm, '87.5', '82.77']
    - [bilstm, '89.3', '84.11']
    - [kim-cnn (a-CNN), '86.9', '88.22']
    - ['Ensemble, lstm', '89.0', '88.63']
    - ['Blended, lstm', '88.2', '87.23']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Model, Time ÷ a-CNN, Paper, µs per text, 'File, MB']
    rows:
    - [lstm, '0.84', '5.55', '1,418', '16.1']
    - [bilstm, '1.63', '5.64', '2,757', '16.7']
    - [kim-cnn (a-CNN), '1.00', '1.0', '1,687', '4.4']
    - ['Ensemble, lstm', '1.76', '6.2', '2,973', '20.5']
    - ['Blended, lstm', '1.05', '1.0', '1,767', '4.4']
    - [kim-cnn (tables), '0.011', –, '19.2', '4.4']
    - ['Blended, lstm (tables)', '0.012', –, '19.6', '4.4']
    caption: 128 imdb test texts, from raw text, small preset. PyTorch in float32 on one thread, except for the rows marked (tables), which use the table runtime.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Each model used all of its time, so it may gain from more. The LSTMs' word vectors learnt four times as fast as today's,
    which on held-out training rows changes `lstm` by under half a point. `kim-cnn` trained more slowly than it does today.
  findings: |
    The paper's fivefold lead of the CNN over its LSTMs does not appear at these sizes: the small LSTMs are narrow and read
    at most 512 tokens, while `kim-cnn` reads everything. The table runtime is what makes it fast.
- commands: [python -m benchmarks.papers.blending --sets imdb --models ulmfit --pretraining 45m --time-budget 90m]
  tables:
  - header: [Model, 'imdb, 90m, small', Paper]
    rows:
    - [fastText (the library), '89.7', '85.22']
    - [ulmfit, '92.3', '95.4']
    - [kim-cnn (a-CNN), '87.1', '88.22']
    - ['Ensemble, ulmfit', '91.1', '95.4']
    - ['Blended, ulmfit', '89.7', '93.2']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget. ULMFiT starts from an awd-lstm, 9.2M parameters, 49 minutes and 7.1 epochs on wikitext2. It also reads the unlabelled texts of imdb.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Model, Time ÷ a-CNN, Paper, µs per text, 'File, MB']
    rows:
    - [ulmfit, '8.95', '15.5', '19,337', '38.0']
    - [kim-cnn (a-CNN), '1.00', '1.0', '2,160', '4.4']
    - ['Ensemble, ulmfit', '10.13', '16.7', '21,892', '42.4']
    - ['Blended, ulmfit', '1.00', '1.0', '2,166', '4.4']
    - [kim-cnn (tables), '0.010', –, '22.3', '4.4']
    - ['Blended, ulmfit (tables)', '0.011', –, '23.3', '4.4']
    caption: 16 imdb test texts, from raw text, small preset. PyTorch in float32 on one thread, except for the rows marked (tables), which use the table runtime.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. The times rest on few texts, as ULMFiT is slow.
  findings: |
    ULMFiT took 74 minutes: 28 to fine-tune the language model, and 45 for the classifier. The ensemble is worse than
    ULMFiT alone, since the paper's fixed weight gives the CNN the larger share.
- commands: [python -m benchmarks.papers.blending --sets imdb --models kim-cnn --preset published --time-budget 90m]
  tables:
  - header: [Model, 'imdb, 90m, published', Paper]
    rows:
    - [fastText (the library), '89.7', '85.22']
    - [kim-cnn (a-CNN), '88.3', '88.22']
    caption: Test accuracy in %; with several seeds, the mean and then each seed. Headings give the most time for each model, and the preset. The paper's recipe, with word vectors from sentence-transformers/all-MiniLM-L6-v2 in place of GloVe. The fastText library is tuned, and has no budget.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    With the paper's 300-wide embedding, `kim-cnn` matches the published figure. It took 17 minutes.
