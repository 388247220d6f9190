- commands: [python -m benchmarks.papers.toxic --steps 1200 --pretraining 15m]
  tables:
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '92.9', '94.5', '91.1', '92.8', '0.982']
    - [BiLSTM, '93.2', '94.4', '91.9', '93.1', '0.983']
    - [AWD-LSTM, '93.1', '93.9', '92.2', '93.1', '0.982']
    - [ON-LSTM, '92.9', '93.6', '92.2', '92.9', '0.982']
    - ['ULMFiT, AWD-LSTM', '92.9', '92.9', '92.9', '92.9', '0.981']
    - ['ULMFiT, ON-LSTM', '92.8', '92.7', '92.9', '92.8', '0.980']
    - [Blended student, '93.7', '94.1', '93.2', '93.7', '0.983']
    - [Published LSTM, '88.0', '86.9', '89.3', '88.1', –]
    - [Published BiLSTM, '87.2', '85.0', '90.2', '87.5', –]
    - [Published AWD-LSTM, '89.1', '88.5', '89.7', '89.1', –]
    - [Published ON-LSTM, '89.3', '88.3', '90.5', '89.4', '0.909']
    - [Published ULMFiT, '85.2', –, –, –, '0.916']
    caption: In %, on 3,314 test comments, half of them toxic. The published rows are on Civil Comments, so they cannot be compared with ours.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '93.6', '62.4', '91.1', '74.1', '0.980']
    - [BiLSTM, '93.7', '62.9', '91.9', '74.6', '0.982']
    - [AWD-LSTM, '93.5', '61.9', '92.2', '74.1', '0.981']
    - [ON-LSTM, '93.3', '61.2', '92.2', '73.5', '0.981']
    - ['ULMFiT, AWD-LSTM', '92.0', '56.3', '92.9', '70.2', '0.980']
    - ['ULMFiT, ON-LSTM', '92.1', '56.6', '92.9', '70.4', '0.979']
    - [Blended student, '93.4', '61.5', '93.2', '74.1', '0.982']
    caption: 'On all 16,429, of which 10% are toxic. Each recurrent classifier took 1,200 steps, which is 1.4 passes over 27,088 comments. Pretrained: awd-lstm, 9.2M parameters, 15 minutes and 2.4 epochs on wikitext2. Pretrained: on-lstm, 9.3M parameters, 15 minutes and 2.1 epochs on wikitext2.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. A balanced accuracy has a standard error of about 0.4 points.
    The AWD-LSTM and ON-LSTM rows without ULMFiT had stronger dropout than today's, with which they start more slowly.
  findings: |
    **After more than one pass, the six recurrent networks cannot be told apart** on the balanced comments, and the student
    is at least as good. With such short pretraining, ULMFiT gains nothing over word vectors, and raises more false alarms.

    Every model trains on comments of which half are toxic, which is why precision falls at the natural prevalence. The
    recurrent networks have the paper's layers of 400 and 256 units, and read 128 tokens. Their word vectors are derived from
    all-MiniLM-L6-v2, except ULMFiT's, which come from its language model. The student has the default settings.
