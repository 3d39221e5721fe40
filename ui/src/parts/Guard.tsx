import { Component, type ReactNode } from "react";

/** Without it, an error in drawing would replace Airflow's whole page. */
export class Guard extends Component<{ children: ReactNode; instead: ReactNode }, { broken: boolean }> {
  state = { broken: false };

  static getDerivedStateFromError() {
    return { broken: true };
  }

  render() {
    return this.state.broken ? this.props.instead : this.props.children;
  }
}
