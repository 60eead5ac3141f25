mod ending;
mod random;
mod rig;
mod stages;
mod work;
