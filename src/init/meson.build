# Added to the programs in the top meson.build.
