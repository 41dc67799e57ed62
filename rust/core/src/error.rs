/// Why a computation gave no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data are malformed, or impossible under the model.
    #[error("{0}")]
    Data(String),
    /// The model is malformed, or asks for more than a stated limit.
    #[error("{0}")]
    Model(String),
    /// The check installed with [`crate::interrupt::install`] asked to stop.
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;
