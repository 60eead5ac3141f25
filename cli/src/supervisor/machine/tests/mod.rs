mod ending;
mod halt;
mod random;
mod rig;
mod stages;
mod talk;
mod work;
