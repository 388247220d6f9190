- commands: [python -m benchmarks.papers.toxic --steps 1200 --pretraining 25m]
  tables:
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '92.9', '93.9', '91.7', '92.8', '0.983']
    - [BiLSTM, '92.8', '95.0', '90.3', '92.6', '0.983']
    - [AWD-LSTM, '93.5', '94.8', '92.0', '93.4', '0.984']
    - [ON-LSTM, '93.4', '94.3', '92.4', '93.4', '0.983']
    - ['ULMFiT, AWD-LSTM', '93.3', '92.9', '93.8', '93.3', '0.983']
    - ['ULMFiT, ON-LSTM', '93.2', '93.7', '92.7', '93.2', '0.982']
    - [Blended student, '93.0', '94.8', '91.1', '92.9', '0.985']
    - [Published LSTM, '88.0', '86.9', '89.3', '88.1', –]
    - [Published BiLSTM, '87.2', '85.0', '90.2', '87.5', –]
    - [Published AWD-LSTM, '89.1', '88.5', '89.7', '89.1', –]
    - [Published ON-LSTM, '89.3', '88.3', '90.5', '89.4', '0.909']
    - [Published ULMFiT, '85.2', –, –, –, '0.916']
    caption: In %, on 3,314 test comments, half of them toxic. The published rows are on Civil Comments, so they cannot be compared with ours.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  - header: [Model, Accuracy, Precision, Recall, F1, AUC]
    rows:
    - [LSTM, '93.5', '61.9', '91.7', '73.9', '0.982']
    - [BiLSTM, '94.0', '64.4', '90.3', '75.2', '0.981']
    - [AWD-LSTM, '94.0', '64.0', '92.0', '75.5', '0.983']
    - [ON-LSTM, '94.0', '64.0', '92.4', '75.6', '0.982']
    - ['ULMFiT, AWD-LSTM', '92.2', '56.8', '93.8', '70.7', '0.981']
    - ['ULMFiT, ON-LSTM', '92.7', '58.7', '92.7', '71.9', '0.980']
    - [Blended student, '94.5', '66.7', '91.1', '77.0', '0.983']
    caption: 'On all 16,429, of which 10% are toxic. Each recurrent classifier took 1,200 steps, which is 1.4 passes over 27,088 comments. Pretrained: awd-lstm, 9.2M parameters, 25 minutes and 9.6 epochs on wikitext2. Pretrained: on-lstm, 9.3M parameters, 26 minutes and 6.5 epochs on wikitext2.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. A balanced accuracy has a standard error of about 0.4 points.
  findings: |
    **After more than one pass, the six recurrent networks and the student are within 0.7 points** on the balanced comments,
    which is too close to rank them. With such short pretraining, ULMFiT gains nothing over word vectors. It finds more of the
    long toxic comments, and raises more false alarms.

    Every model trains on comments of which half are toxic, which is why precision falls at the natural prevalence. The
    recurrent networks have the paper's layers of 400 and 256 units, and read 128 tokens. Their word vectors are derived from
    all-MiniLM-L6-v2, except ULMFiT's, which come from its language model. The student has the default settings.
