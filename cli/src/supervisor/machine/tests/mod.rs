mod ending;
mod halt;
mod random;
mod rig;
mod stages;
mod work;
