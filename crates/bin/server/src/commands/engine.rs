//! `--engine`: what answers queries.

use clap::builder::{EnumValueParser, TypedValueParser};
use pdns_pir::{Database, DatabaseBuilder, Error, Shape};

const UNBUILT: &str = "this program was built without the cargo feature `gpu`";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Engine {
    Auto,
    Cpu,
    Gpu,
    /// `auto`, in the run after a card has failed.
    #[value(skip)]
    Spare,
}

pub(super) fn parser() -> impl TypedValueParser<Value = Engine> {
    EnumValueParser::new().try_map(|engine| match engine {
        Engine::Gpu if !cfg!(feature = "gpu") => Err(UNBUILT),
        engine => Ok(engine),
    })
}

impl Engine {
    /// An empty database, which `processor` makes unless a card does. The log says which, and why.
    pub(super) fn database(
        self,
        shape: Shape,
        processor: DatabaseBuilder,
        key_memory: u64,
    ) -> Result<Database, Error> {
        let (database, why) = match self {
            Self::Cpu => (processor.build()?, "as asked".into()),
            Self::Gpu => (self.on_card(shape, key_memory)?, "as asked".into()),
            Self::Spare => (processor.build()?, "since the card has failed".into()),
            Self::Auto => match self.on_card(shape, key_memory) {
                Ok(database) => (database, "since there is such a card".into()),
                Err(why) => (processor.build()?, format!("since {why}")),
            },
        };
        tracing::info!("queries are answered on {}, {why}", database.engine());
        Ok(database)
    }
}

#[cfg(feature = "gpu")]
impl Engine {
    fn on_card(self, shape: Shape, key_memory: u64) -> Result<Database, Error> {
        let wanted = match self {
            Self::Gpu => pdns_gpu::Wanted::Any,
            _ => pdns_gpu::Wanted::Card,
        };
        pdns_gpu::Device::find(wanted)?.database(shape, key_memory)
    }
}

#[cfg(not(feature = "gpu"))]
impl Engine {
    fn on_card(self, _: Shape, _: u64) -> Result<Database, Error> {
        Err(Error::Hardware(UNBUILT.into()))
    }
}
