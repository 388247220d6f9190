- commands: [python -m benchmarks.papers.claims --sets imdb]
  tables:
  - header: [Set, Teacher, Recipe, Teacher less CNN, Student, Less CNN, Verdict]
    rows:
    - [imdb, lstm, The paper's, +0.6 (+0.2 to +1.0), '88.2', +1.3 (+0.9 to +1.6), Holds]
    - [imdb, ulmfit, The paper's, +5.3 (+4.8 to +5.7), '89.7', +2.7 (+2.3 to +3.0), Holds]
    caption: '**Blending beats the CNN alone.** Test accuracy in %, and differences in points with 95% intervals, paired by test row. On a set with several seeds, the intervals cover the choice of seed too.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Teachers, Recipe, Teachers' gap, Students' gap, Verdict]
    rows:
    - [imdb, ulmfit over lstm, The paper's, +4.8 (+4.4 to +5.2), +1.6 (+1.2 to +1.9), Holds]
    caption: '**A better teacher gives a better student.** Every pair of teachers of which one is measurably the better, with intervals as above.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher, Student's runtime, Speed-up, Verdict]
    rows:
    - [imdb, lstm, PyTorch, 0.8 (0.8 to 0.9), Fails]
    - [imdb, lstm, Tables, 60.0 (55.9 to 64.4), Holds]
    - [imdb, ulmfit, PyTorch, 8.4 (7.6 to 9.2), Fails]
    - [imdb, ulmfit, Tables, 813.2 (770.4 to 858.3), Holds]
    caption: '**The student is 15 times as fast.** A sample of the test texts on one thread, with a 95% interval over rounds in which the models take turns. The teacher runs under PyTorch.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run, so these intervals leave out the choice of seed. The `lstm` teacher has the caveats of its table above.
  findings: |
    1. **Blending beats the CNN alone on `imdb`**, by 2.7 points with ULMFiT.
    2. **The better teacher gives the better student**, which keeps a third of ULMFiT's lead over the LSTM.
    3. **The student is 15 times as fast only on its tables**, where it is 800 times as fast as ULMFiT. Under PyTorch it is 8
       times as fast as our ULMFiT, whose layers are far smaller than the published ones, and slower than our small LSTM.
- commands: [python -m benchmarks.papers.claims --sets trec6]
  tables:
  - header: [Set, Teacher, Recipe, Teacher less CNN, Student, Less CNN, Verdict]
    rows:
    - [trec6, fasttext, Transfer set, −3.6 (−7.9 to +0.7), '88.7', −1.6 (−7.9 to +4.7), Not shown]
    - [trec6, lstm, The paper's, +0.7 (−0.8 to +2.2), '90.5', +0.2 (−0.7 to +1.1), Not shown]
    - [trec6, bilstm, Transfer set, +1.5 (−0.7 to +3.8), '91.7', +1.3 (−0.8 to +3.5), Not shown]
    - [trec6, awd-lstm, The paper's, +0.5 (−1.6 to +2.7), '91.3', +0.9 (−0.4 to +2.3), Not shown]
    - [trec6, ulmfit, The paper's, +4.5 (+2.6 to +6.5), '90.8', +0.5 (−0.3 to +1.3), Not shown]
    - [trec6, ulmfit, Transfer set, +4.5 (+2.6 to +6.5), '92.5', +2.1 (−2.5 to +6.7), Not shown]
    caption: '**Blending beats the CNN alone.** Test accuracy in %, and differences in points with 95% intervals, paired by test row. On a set with several seeds, the intervals cover the choice of seed too.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  - header: [Set, Teachers, Recipe, Teachers' gap, Students' gap, Verdict]
    rows:
    - [trec6, bilstm over fasttext, Transfer set, +5.1 (+0.3 to +9.9), +2.9 (−6.3 to +12.2), Not shown]
    - [trec6, ulmfit over fasttext, Transfer set, +8.1 (+1.5 to +14.8), +3.7 (−7.4 to +14.9), Not shown]
    - [trec6, ulmfit over lstm, The paper's, +3.9 (+0.9 to +6.8), +0.3 (−0.6 to +1.1), Not shown]
    caption: '**A better teacher gives a better student.** Every pair of teachers of which one is measurably the better, with intervals as above.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher, Student's runtime, Speed-up, Verdict]
    rows:
    - [trec6, lstm, PyTorch, 0.3 (0.3 to 0.3), Fails]
    - [trec6, lstm, Tables, 47.6 (44.1 to 51.3), Holds]
    - [trec6, awd-lstm, PyTorch, 0.7 (0.7 to 0.8), Fails]
    - [trec6, awd-lstm, Tables, 113.0 (104.4 to 122.2), Holds]
    - [trec6, ulmfit, PyTorch, 2.8 (2.7 to 3.0), Fails]
    - [trec6, ulmfit, Tables, 452.5 (432.4 to 473.6), Holds]
    caption: '**The student is 15 times as fast.** A sample of the test texts on one thread, with a 95% interval over rounds in which the models take turns. The teacher runs under PyTorch.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    1. **On `trec6`, it is not shown that blending beats the CNN alone.** With the paper's recipe, the teacher labels only its own
       5,000 training rows, and a lead of 4.5 points gives the student half a point. With a transfer set it gives 2.1, but 500
       test questions and three seeds cannot tell that from nothing. On `ag_news`, too, the paper's recipe gains nothing from a
       ULMFiT that leads the CNN by 1.5 points.
    2. **Nor is it shown that a better teacher gives a better student.** With a transfer set, the three students rank as their
       teachers do, but their seeds differ by up to five points.
    3. **The student is 15 times as fast only on its tables**, as on `imdb`.
