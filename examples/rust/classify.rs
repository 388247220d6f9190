//! classify MODEL TEXT...
//!
//! Prints a line for each text, with each label's probability. It calls the shared library.

use std::ffi::{c_void, CStr};
use std::os::raw::c_char;
use std::{env, fs, process, ptr, slice};

#[link(name = "textblend")]
extern "C" {
    fn tb_open(bytes: *const u8, size: usize, error: *mut *const c_char) -> *mut c_void;
    fn tb_close(model: *mut c_void);
    fn tb_n_labels(model: *const c_void) -> usize;
    fn tb_label(model: *const c_void, index: usize, size: *mut usize) -> *const u8;
    fn tb_predictor_new(model: *const c_void) -> *mut c_void;
    fn tb_predictor_free(predictor: *mut c_void);
    fn tb_predict_proba(predictor: *mut c_void, text: *const u8, size: usize, outputs: *mut f32);
}

/// A model with one predictor, and so for one thread.
struct Classifier {
    model: *mut c_void,
    predictor: *mut c_void,
}

impl Classifier {
    fn open(bytes: &[u8]) -> Result<Self, String> {
        let mut error = ptr::null();
        let model = unsafe { tb_open(bytes.as_ptr(), bytes.len(), &mut error) };
        if model.is_null() {
            return Err(unsafe { CStr::from_ptr(error) }.to_string_lossy().into());
        }
        let predictor = unsafe { tb_predictor_new(model) };
        let classifier = Self { model, predictor };
        if predictor.is_null() {
            return Err("there is not enough memory".into());
        }
        Ok(classifier)
    }

    fn label(&self, index: usize) -> Option<String> {
        let mut size = 0;
        let start = unsafe { tb_label(self.model, index, &mut size) };
        let bytes = (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, size) })?;
        Some(String::from_utf8_lossy(bytes).into())
    }

    fn predict_proba(&mut self, text: &str) -> Vec<f32> {
        let mut outputs = vec![0.0; unsafe { tb_n_labels(self.model) }];
        let out = outputs.as_mut_ptr();
        unsafe { tb_predict_proba(self.predictor, text.as_ptr(), text.len(), out) };
        outputs
    }
}

impl Drop for Classifier {
    fn drop(&mut self) {
        unsafe {
            tb_predictor_free(self.predictor);
            tb_close(self.model);
        }
    }
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    if arguments.len() < 3 {
        eprintln!("Usage: classify MODEL TEXT...");
        process::exit(2);
    }
    let mut classifier = fs::read(&arguments[1])
        .map_err(|error| error.to_string())
        .and_then(|bytes| Classifier::open(&bytes))
        .unwrap_or_else(|reason| {
            eprintln!("Cannot load {}: {reason}.", arguments[1]);
            process::exit(1);
        });
    let labels: Vec<String> = (0..).map_while(|index| classifier.label(index)).collect();
    for text in &arguments[2..] {
        let pairs = labels.iter().zip(classifier.predict_proba(text));
        let parts: Vec<String> = pairs.map(|(label, p)| format!("{label} {p:.4}")).collect();
        println!("{}", parts.join(", "));
    }
}
