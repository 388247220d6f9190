- commands: [python -m benchmarks.papers.claims]
  tables:
  - header: [Set, Teacher, Recipe, Teacher less CNN, Student, Less CNN, Verdict]
    rows:
    - [trec6, fasttext, Transfer set, −4.5 (−6.8 to −2.1), '88.3', −2.8 (−4.6 to −1.0), Fails]
    - [trec6, lstm, The paper's, −1.9 (−3.4 to −0.4), '90.5', −0.6 (−1.5 to +0.3), Not shown]
    - [trec6, bilstm, Transfer set, −1.9 (−3.2 to −0.5), '90.1', −1.0 (−2.3 to +0.3), Not shown]
    - [trec6, awd-lstm, The paper's, −2.3 (−3.9 to −0.6), '90.5', −0.7 (−1.6 to +0.3), Not shown]
    - [trec6, ulmfit, The paper's, +3.3 (+1.6 to +4.9), '90.4', −0.7 (−1.4 to −0.1), Fails]
    - [trec6, ulmfit, Transfer set, +3.3 (+1.6 to +4.9), '92.4', +1.3 (+0.1 to +2.4), Holds]
    - [imdb, lstm, The paper's, +0.6 (+0.2 to +1.0), '88.2', +1.3 (+0.9 to +1.6), Holds]
    - [imdb, ulmfit, The paper's, +5.3 (+4.8 to +5.7), '89.7', +2.7 (+2.3 to +3.0), Holds]
    caption: '**Blending beats the CNN alone.** Test accuracy in %, and differences in points with 95% intervals. They are paired by test row and averaged over the seeds, so they show how much depends on the rows, but not how much depends on the seed.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Teachers, Recipe, Teachers' gap, Students' gap, Verdict]
    rows:
    - [trec6, bilstm over fasttext, Transfer set, +2.6 (+0.0 to +5.2), +1.8 (−0.2 to +3.8), Not shown]
    - [trec6, ulmfit over fasttext, Transfer set, +7.7 (+5.2 to +10.2), +4.1 (+2.2 to +5.9), Holds]
    - [trec6, ulmfit over lstm, The paper's, +5.1 (+3.2 to +7.1), −0.1 (−1.0 to +0.7), Not shown]
    - [trec6, ulmfit over bilstm, Transfer set, +5.1 (+3.2 to +7.1), +2.3 (+0.9 to +3.6), Holds]
    - [trec6, ulmfit over awd-lstm, The paper's, +5.5 (+3.7 to +7.4), −0.1 (−0.9 to +0.7), Not shown]
    - [imdb, ulmfit over lstm, The paper's, +4.8 (+4.4 to +5.2), +1.6 (+1.2 to +1.9), Holds]
    caption: '**A better teacher gives a better student.** Every pair of teachers of which one is measurably the better, with intervals as above.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher, Student's runtime, Speed-up, Verdict]
    rows:
    - [trec6, lstm, PyTorch, 0.6 (0.6 to 0.6), Fails]
    - [trec6, lstm, Tables, 62.3 (58.7 to 66.2), Holds]
    - [trec6, awd-lstm, PyTorch, 1.5 (1.4 to 1.6), Fails]
    - [trec6, awd-lstm, Tables, 144.3 (126.1 to 165.1), Holds]
    - [trec6, ulmfit, PyTorch, 5.4 (5.2 to 5.7), Fails]
    - [trec6, ulmfit, Tables, 583.2 (566.5 to 600.5), Holds]
    - [imdb, lstm, PyTorch, 0.8 (0.8 to 0.9), Fails]
    - [imdb, lstm, Tables, 60.0 (55.9 to 64.4), Holds]
    - [imdb, ulmfit, PyTorch, 8.4 (7.6 to 9.2), Fails]
    - [imdb, ulmfit, Tables, 813.2 (770.4 to 858.3), Holds]
    caption: '**The student is 15 times as fast.** A sample of the test texts on one thread, with a 95% interval over rounds in which the models take turns. The teacher runs under PyTorch.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    These intervals leave out the choice of seed, which the command's now cover. On `trec6`, one model's seeds differ by up to
    three points, so a verdict whose interval comes close to zero is weak. The LSTM teachers are those of the tables above, with
    their caveats.
  findings: |
    1. **Blending can beat the CNN alone, if the teacher is well ahead and has enough text to label.** On `imdb`,
       the paper's recipe gains 2.7 points from ULMFiT. On the 5,000 short questions of `trec6` that recipe, in which the
       teacher labels only its own training rows, loses 0.7. With a transfer set, the same teacher adds 1.3. On `ag_news`, the
       paper's recipe gains nothing from a ULMFiT that leads the CNN by 1.5 points.
    2. **A better teacher gives a better student, on the same condition.** The student keeps a third to a half of
       ULMFiT's lead over another teacher. With the paper's recipe on `trec6`, it keeps none.
    3. **The student is 15 times as fast only on its tables**, where it is over 500 times as fast as ULMFiT. Under PyTorch
       it is 5 to 8 times as fast as our ULMFiT, whose layers are far smaller than the published ones, and slower than
       our small LSTM.
