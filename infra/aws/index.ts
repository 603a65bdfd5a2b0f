export { CoppiceDeployment, type CoppiceDeploymentProps } from "./deployment.js";
