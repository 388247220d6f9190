"""Language models: their file, pretraining, scoring, induced trees and import."""
