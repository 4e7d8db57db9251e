//! The manual against the source and the real programs. `CONTRIBUTING.md` says how a page
//! marks its examples.

mod exchange;
mod figures;
mod help;
mod links;
mod page;
mod parsed;
mod reference;
mod shell;
mod stage;
mod walk;
mod zone;
